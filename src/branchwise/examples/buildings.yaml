title: Apartment, office or warehouse
events:
  Economy: {p: {good: 0.6, poor: rest}}
  Forecast:                      # Not in the tree: price it with --evsi Forecast.
    given: [Economy]
    p:
      good: {upbeat: 0.8, gloomy: rest}
      poor: {upbeat: 0.1, gloomy: rest}
tree:
  decision: Building
  branches:
    Apartment: {chance: Economy, branches: {good: 50000, poor: 30000}}
    Office: {chance: Economy, branches: {good: 100000, poor: -40000}}
    Warehouse: {chance: Economy, branches: {good: 30000, poor: 10000}}
