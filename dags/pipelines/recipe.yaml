# The plain recipe on skewed columns: normality check, Box-Cox, balancing, Gaussian naive Bayes.
# docs/recipe.md walks through it, and data/README.md describes the data.
name: recipe
source: {path: ../../data/households.csv}
id: household
target: lapsed
positive: "yes"
model: {method: gaussian, transform: box-cox}
balance: {method: weights}
