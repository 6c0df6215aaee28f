kind: diagram
title: Oil wildcatter, in $1,000
recall: full
variables:
  drilling: {value: 70, low: 50, high: 100, distribution: "normal(70, 12)"}
  survey: {value: 10, low: 5, high: 20, distribution: "triangular(5, 10, 20)"}
decisions:
  Survey?: {options: [yes, no]}
  Drill?: {options: [yes, no], sees: [Reading]}
events:
  Site: {p: {dry: 0.5, wet: 0.3, soaking: rest}}
  Reading:
    given: [Survey?, Site]
    p:
      yes:
        dry: {none: 0.6, open: 0.3, closed: 0.1, not taken: 0}
        wet: {none: 0.3, open: 0.4, closed: 0.3, not taken: 0}
        soaking: {none: 0.1, open: 0.4, closed: 0.5, not taken: 0}
      no:
        dry: &blank {none: 0, open: 0, closed: 0, not taken: 1}
        wet: *blank
        soaking: *blank
payoffs:
  Fee: {given: [Survey?], payoff: {yes: -survey, no: 0}}
  Profit:
    given: [Drill?, Site]
    payoff:
      yes: {dry: -drilling, wet: 120 - drilling, soaking: 270 - drilling}
      no: 0
