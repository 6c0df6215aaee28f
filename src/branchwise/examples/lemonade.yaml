title: Tattoo shop or lemonade stand
variables:
  tattoo_gain: {value: 100, low: 80, high: 130, distribution: "uniform(80, 120)"}
tree:
  decision: Business
  branches:
    Tattoo shop:
      chance: Tattoo sales
      branches:
        success: {p: 1/2, payoff: tattoo_gain}
        failure: {p: rest, payoff: -30}
    Lemonade stand:
      chance: Lemonade sales
      branches:
        success: {p: 1/2, payoff: 90}
        failure: {p: rest, payoff: -10}
