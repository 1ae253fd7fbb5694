# Which customers of a telephone company will leave? The data is artificial; see data/README.md.
name: churn
source: {path: ../../data/churn.csv}
target: churn
positive: "yes"
id: customer
