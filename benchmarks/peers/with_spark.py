"""Spark ML's Gaussian naive Bayes, from Parquet to Parquet scores: `with_spark.py DATA OUT`."""

import sys

from pyspark.ml import Pipeline
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import SparkSession

data, out = sys.argv[1:]
spark = (
    SparkSession.builder.master("local[*]")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.memory", "4g")
    .config("spark.ui.enabled", "false")
    .getOrCreate()
)
frame = spark.read.parquet(data)
categories = [name for name, kind in frame.dtypes if kind == "string"]
numbers = [name for name, kind in frame.dtypes if kind == "double"]
codes = [f"{name}_code" for name in categories]
steps = [
    StringIndexer(inputCols=categories, outputCols=codes),
    VectorAssembler(inputCols=numbers + codes, outputCol="features"),
    NaiveBayes(labelCol="target", modelType="gaussian"),
]
scored = Pipeline(stages=steps).fit(frame).transform(frame)
scored.select("prediction", vector_to_array("probability")[1].alias("probability")).write.parquet(
    out, mode="overwrite"
)
spark.stop()
