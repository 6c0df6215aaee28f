kind: diagram
title: Pig breeding
recall: limited  # Each month's choice knows only that month's test.
variables:
  treatment: {value: 100, low: 50, high: 200, distribution: "gamma(25, 4)"}
  sensitivity: {value: 0.8, low: 0.6, high: 0.95, distribution: "beta(16, 4)"}
  cure: {value: 0.5, low: 0.3, high: 0.7, distribution: "beta(10, 10)"}
decisions:
  Treat 1: {options: [pass, treat], sees: [Test 1]}
  Treat 2: {options: [pass, treat], sees: [Test 2]}
  Treat 3: {options: [pass, treat], sees: [Test 3]}
events:
  Health 1: {p: {ill: 0.1, healthy: rest}}
  Test 1:
    given: [Health 1]
    p: &test
      ill: {positive: sensitivity, negative: rest}
      healthy: {positive: 0.1, negative: rest}
  Health 2:
    given: [Health 1, Treat 1]
    p: &month
      ill: {pass: {ill: 0.9, healthy: rest}, treat: {ill: rest, healthy: cure}}
      healthy: {pass: {ill: 0.2, healthy: rest}, treat: {ill: 0.1, healthy: rest}}
  Test 2: {given: [Health 2], p: *test}
  Health 3: {given: [Health 2, Treat 2], p: *month}
  Test 3: {given: [Health 3], p: *test}
  Health 4: {given: [Health 3, Treat 3], p: *month}
payoffs:
  Cost 1: {given: [Treat 1], payoff: &cost {pass: 0, treat: -treatment}}
  Cost 2: {given: [Treat 2], payoff: *cost}
  Cost 3: {given: [Treat 3], payoff: *cost}
  Price: {given: [Health 4], payoff: {ill: 300, healthy: 1000}}
