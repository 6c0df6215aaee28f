title: The patient's operation, in months of life
variables:
  u3: {value: 0.8, low: 0, high: 1}   # How good 3 months are, between none (0) and 12 (1).
utility: {0: 0, 3: u3, 12: 1}
events:
  Outcome: {p: {survives: 0.7, dies: rest}}
  Result:
    given: [Outcome]
    p:
      survives: {favourable: 0.9, unfavourable: rest}
      dies: {favourable: 0.1, unfavourable: rest}
subtrees:
  treatment:
    decision: Operate?
    branches:
      Decline: 3
      Operate: {chance: Outcome, branches: {survives: 12, dies: 0}}
tree:
  decision: Test?
  branches:
    No test: {use: treatment}
    Test:
      chance: Result
      branches: {favourable: {use: treatment}, unfavourable: {use: treatment}}
