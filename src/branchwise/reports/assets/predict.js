// A model's answer for one case, as model/routing.py and model/model.py give it. Tests compare them.

const SHARED = -1;
const AS_MISSING = -1;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const DAY = /^\d{4}-\d\d-\d\d$/;
const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?)(?:\.(\d+))?)?\s*(Z|[+-]\d\d:\d\d)?$/;
const SPAN = /^(-?)(?:(\d+)d )?(\d+):([0-5]\d)(?::([0-5]\d)(?:\.(\d+))?)?$/;

/** Return typed text as the number that the trees compare: NaN if blank, undefined if unreadable. */
function encode(column, text) {
  if (!text) return NaN;
  const origin = BigInt(column.origin);
  if (column.kind === "categorical") return Number(text);
  if (column.kind === "numeric") {
    if (origin && /^-?\d+$/.test(text)) return Number(BigInt(text) - origin);
    return NUMBER.test(text) ? Number(text) - Number(origin) : undefined;
  }
  // JavaScript takes 30 February for a day in March.
  const isDay = (day) => DAY.test(day) && new Date(day).toJSON()?.startsWith(day);
  if (column.kind === "date") return isDay(text) ? Date.parse(text) / 864e5 : undefined;
  const digits = column.unit === "ns" ? 9 : 6;
  const ticks = (seconds, fraction = "") =>
    BigInt(seconds) * 10n ** BigInt(digits) + BigInt(fraction.padEnd(digits, "0").slice(0, digits));
  if (column.kind === "datetime") {
    const [, day, time = "00:00", fraction, zone] = MOMENT.exec(text) ?? [];
    const seconds = Date.parse(`${day}T${time}${zone ?? "Z"}`) / 1000;
    if (!isDay(day) || Number.isNaN(seconds) || Boolean(zone) !== column.hasZone) return undefined;
    return Number(ticks(seconds, fraction) - origin);
  }
  const [isSpan, sign, days = 0, hours, minutes, seconds = 0, fraction] = SPAN.exec(text) ?? [];
  if (!isSpan) return undefined;
  const length = ticks(days * 86400 + hours * 3600 + minutes * 60 + Number(seconds), fraction);
  return Number((sign ? -length : length) - origin);
}

function branchOf(splits, split, value) {
  for (let index = splits.start[split]; index < splits.start[split + 1]; index++) {
    const point = Number(splits.points[index]);
    const isBelow = splits.is_strict[split] ? value < point : value <= point;
    if (splits.is_nominal[split] ? value === point : isBelow) return splits.point_branch[index];
  }
  return splits.other_branch[split];
}

function branchTaken({ splits, first_surrogate }, node, cells) {
  const asked = [node];
  for (let split = first_surrogate[node]; split < first_surrogate[node + 1]; split++) asked.push(split);
  for (const split of asked) {
    const value = cells[splits.column[split]];
    const branch = Number.isNaN(value) ? AS_MISSING : branchOf(splits, split, value);
    if (branch !== AS_MISSING) return branch;
  }
  return splits.missing_branch[node];
}

/** Return how much of a spread value takes each branch, or null if it is not spread. */
function spread({ kernel, splits, first_child }, node, branch, value, hasLabel) {
  const column = splits.column[node];
  const [width, low, cut, high] = [kernel.bandwidths[column], kernel.low[node], kernel.cut[node], kernel.high[node]];
  if (!width || !Number.isFinite(value) || (splits.is_nominal[node] && value < 0)) return null;
  if (splits.is_nominal[node]) {
    const isHere = hasLabel.has(kernel.narrowed_at[node]);
    if (isHere) hasLabel.add(first_child[node] + branch);
    const own = (side) => (1 - width) * (isHere && side === branch);
    return [cut, high - cut].map((n, side) => own(side) + (width * n) / kernel.n_labels[column]);
  }
  const ofBox = (edge, reach) => Math.min(Math.max(0.5 + (0.5 * (edge - value)) / width / reach, 0), 1);
  const below = (edge) => sum(kernel.reaches.map((reach, box) => kernel.shares[box] * ofBox(edge, reach)));
  return [below(cut) - below(low), below(high) - below(cut)];
}

/** Return a map from each node that the case reaches to the share of it that does. */
function reach(tree, cells) {
  const [shares, hasLabel] = [new Map([[0, 1]]), new Set([0])];
  for (const [node, share] of shares) {
    if (!tree.n_children[node]) continue;
    const [first, branch] = [tree.first_child[node], branchTaken(tree, node, cells)];
    const parts = tree.kernel && spread(tree, node, branch, cells[tree.splits.column[node]], hasLabel);
    if (branch !== SHARED && !parts) {
      shares.set(first + branch, share);
      continue;
    }
    const weights = parts ?? tree.weight.slice(first, first + tree.n_children[node]);
    weights.forEach((weight, i) => weight && shares.set(first + i, (share * weight) / sum(weights)));
  }
  return shares;
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

function leafValues({ value, equations }, leaf, cells) {
  if (!equations) return value[leaf];
  let total = equations.intercept[leaf];
  for (let term = equations.start[leaf]; term < equations.start[leaf + 1]; term++) {
    const [column, least] = [equations.column[term], equations.least_rank[term]];
    let cell = cells[column];
    if (!Number.isFinite(cell) || (least && cell < 0)) cell = equations.fill[column];
    else if (least) cell = equations.rank[equations.rank_start[column] + cell];
    total += equations.coefficient[term] * (least ? cell >= least : cell);
  }
  return [total];
}

function choose(model, shares, costs) {
  const largest = (costs && Math.max(...costs.flat().map(Math.abs))) || 1;
  const cost = (said) => sum(shares.map((share, truth) => share * costs[truth][said])) / largest;
  const merit = costs ? shares.map((_, said) => -cost(said)) : shares;
  const best = Math.max(...merit);
  return model.tieOrder.find((index) => merit[index] >= best - 1e-13);
}

/** Return the log density. The tree's weights are volumes, so that gaps are summed over. */
function logDensity({ box, value, n_children }, shares, cells) {
  if (cells.some((cell, column) => cell < box.low[column] || cell > box.high[column])) return -Infinity;
  const leaves = [...shares].filter(([node]) => !n_children[node]);
  const relative = sum(leaves.map(([leaf, share]) => share * Math.exp(value[leaf][0] - value[0][0])));
  return value[0][0] + Math.log(relative) + sum(box.log_lengths.filter((_, column) => Number.isNaN(cells[column])));
}

/** Return the mix of the values of the leaves that a case reaches. */
function treeValues(tree, shares, cells) {
  if (tree.box) return [logDensity(tree, shares, cells)];
  const values = tree.value[0].map(() => 0);
  for (const [node, share] of shares) {
    if (!tree.n_children[node]) leafValues(tree, node, cells).forEach((v, k) => (values[k] += share * v));
  }
  return values;
}

function vote(model, shares) {
  if (!sum(shares)) return shares;
  const chosen = choose(model, shares, null);
  const confidence = shares[chosen];
  return shares.map((_, k) => (1 - confidence) / shares.length + (k === chosen ? confidence : 0));
}

function linked(link, scores) {
  if (link === "identity") return scores;
  if (link === "log") return scores.map(Math.exp);
  const byClass = link === "logit" ? [0, scores[0]] : scores;
  const powers = byClass.map((score) => Math.exp(score - Math.max(...byClass)));
  return powers.map((power) => power / sum(powers));
}

function combined(model, byTree) {
  if (model.combination === "boost") {
    const scores = [...model.offset];
    byTree.forEach(([score], index) => (scores[index % scores.length] += model.weights[index] * score));
    return linked(model.link, scores);
  }
  const totals = Array(model.classes.length || 1).fill(0);
  byTree.forEach((own, index) => {
    const added = model.combination === "sum" ? own : vote(model, own);
    added.forEach((value, k) => (totals[k] += model.weights[index] * value));
  });
  if (model.combination === "sum") return totals;
  return sum(totals) ? totals.map((total) => total / sum(totals)) : model.default;
}

/** Return the probabilities or the one number, the chosen class, and each tree's nodes reached. */
function predict(model, cells) {
  const reached = model.trees.map((tree) => reach(tree, cells));
  const values = combined(model, model.trees.map((tree, index) => treeValues(tree, reached[index], cells)));
  return { values, choice: choose(model, values, model.costs), reached };
}
