# Spam in English and Chinese, from raw text. The messages are model-written and model-labelled:
# they show the pipeline at work, and its scores on them say nothing about real messages.
name: spam
source: {path: ../../data/spam.csv}
id: id
target: label
positive: spam
features:
  message: text
