title: Delivery robot
variables:
  short_risk: {value: 0.2, low: 0, high: 0.5, distribution: "beta(4, 16)"}
events:
  Accident:
    given: [Route]               # A decision: the choice changes the odds.
    p:
      Short: {crash: short_risk, none: rest}
      Long: {crash: 0.01, none: rest}
tree:
  decision: Pads?
  branches:
    Pads:
      decision: Route
      branches:
        Short: {chance: Accident, branches: {crash: 35, none: 95}}
        Long: {chance: Accident, branches: {crash: 30, none: 75}}
    No pads:
      decision: Route
      branches:
        Short: {chance: Accident, branches: {crash: 3, none: 100}}
        Long: {chance: Accident, branches: {crash: 0, none: 80}}
