"""H2O's naive Bayes, from a Parquet file to Parquet scores: `with_h2o.py DATA OUT`."""

import sys

import h2o
from h2o.estimators import H2ONaiveBayesEstimator

data, out = sys.argv[1:]
h2o.init(ip="127.0.0.1", bind_to_localhost=True, verbose=False)
h2o.no_progress()
frame = h2o.import_file(data)
frame["target"] = frame["target"].asfactor()
model = H2ONaiveBayesEstimator(laplace=1)
model.train(y="target", training_frame=frame)
h2o.export_file(model.predict(frame), out, format="parquet", force=True)
h2o.cluster().shutdown()
