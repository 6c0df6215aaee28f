kind: causes
title: Missed appointments at a rural clinic
core: Patients miss one appointment in four
causes:
  - The journey is long and costly:
      - The bus runs twice a day
      - All care is at one site
  - Patients forget the date:
      - Reminders come by post
      - Visits are booked months ahead
  - Times clash with work:
      - Visits are booked months ahead     # The same words: a shared cause.
      - The clinic closes at four
effects:
  - Illness is found late:
      - Emergency admissions rise
  - Staff time is wasted:
      - Waiting lists grow
      - Each visit costs more
objectives:
  Patients miss one appointment in four: Patients keep their appointments
  The journey is long and costly: The journey is short and cheap
  The bus runs twice a day: The bus runs every hour
  All care is at one site: Nurses visit the villages
  Patients forget the date: Patients remember the date
  Reminders come by post: Reminders come by text message
  Visits are booked months ahead: Visits are booked within the month
  Times clash with work: Times fit around work
  The clinic closes at four: The clinic opens in the evening
  Illness is found late: Illness is found early
  Emergency admissions rise: Emergency admissions fall
  Staff time is wasted: Staff time is well used
  Waiting lists grow: Waiting lists shrink
  Each visit costs more: Each visit costs less
