title: Apartment or land, in $1,000
events:
  Town: {p: {grows: 0.6, stalls: rest}}
tree:
  decision: Purchase
  branches:
    Apartment block:
      payoff: -800
      chance: Town
      branches: {grows: 2000, stalls: 225}
    Land:
      payoff: -200
      chance: Town
      branches:
        grows:
          decision: Flats?
          branches:
            Sell: 450
            Build flats:
              payoff: -800
              chance: Demand for flats
              branches:
                strong: {p: 0.8, payoff: 3000}
                weak: {p: rest, payoff: 700}
        stalls:
          decision: Shops?
          branches:
            Sell: 210
            Develop shops:
              payoff: -600
              chance: Demand for shops
              branches:
                strong: {p: 0.3, payoff: 2300}
                weak: {p: rest, payoff: 1000}
