"""Record linkage between the names that people type and the organizations in the BMF.

Matching has five steps, each in its own module. `normalize` standardizes names and addresses, so that both sides are
spelled the same way. `index` stores an inverted index of the BMF's names and places. `candidates` is the blocking step:
it uses the index to pick about a dozen records for each name, so that no name is compared with the whole BMF. `compare`
measures each candidate pair word by word, with rare words weighted most. `score` turns the comparisons into features,
applies a fitted conditional logit model to get the probability of each candidate, and classifies the row as matched,
not found, or left for clerical review. `name_check` reuses the comparison to test a name against an EIN that is known.

Throughout the package, "typed" refers to the name in the user's list, and "listed" refers to the name in the BMF.
"""
