"""From a frame and a formula to the columns of a model. The only code that imports patsy.

`specification.py`, one level up, runs these steps in order. The first file of each is the one to
read, and the others serve it.

1. Split the formula into terms, and terms into factors: `parsing`.
2. Turn the code of each factor into a tree whose nodes carry a rule: `compiler`, `expressions`,
   `rules`.
3. Take columns from the user's data: `tables`, `columns`, `labels`, `groupings`, `times`.
4. Evaluate the trees as pandas would, and see which rows each reads: `evaluation`, `values`,
   `dependence`.
5. Fix the sample: `reader`, `selection`, `frequencies`, `sample`, `rows`.
6. Learn levels and knots: `factors`, `splines`, `transforms`.
7. Code the terms as columns, and give them roles: `terms`, `matrix`, `judges`, `precision`.

The targets and `predict` then evaluate the same trees on changed rows (`operations`, `custom`,
`linearised`), on new ones (`new_rows`), or differentiate them (`slopes`, `steps`).
"""
