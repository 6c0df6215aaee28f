title: Airfare
objective: minimize
variables:
  cheap: 300
  dear: 600
  refund: {value: 430, low: 350, high: 450}
events:
  Fare: {p: {falls: 0.5, rises: rest}}
tree:
  decision: Ticket
  branches:
    Fixed: 400
    Refundable:
      payoff: 450
      chance: Fare
      branches:
        falls:
          decision: Rebook?
          branches: {Keep: 0, Cancel and rebuy: cheap - refund}
        rises:
          decision: Rebook?
          branches: {Keep: 0, Cancel and rebuy: dear - refund}
    Wait:
      chance: Fare
      branches: {falls: cheap, rises: dear}
