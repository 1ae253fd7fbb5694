"""From a DAG id back to its pipeline, for code that runs in Airflow's API server."""

from airflow.models.dag import DagModel, DagTag
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import select

from nbpipeline.airflow import TAG
from nbpipeline.config import Pipeline, load_pipeline


def pipeline_dag_ids() -> list[str]:
    """The ids of the active DAGs that were built from pipeline files."""
    ours = select(DagModel.dag_id).join(DagTag).where(DagTag.name == TAG, ~DagModel.is_stale)
    with create_session() as session:
        return sorted(session.scalars(ours))


def pipeline_of(dag_id: str) -> Pipeline | None:
    """The DAG's pipeline, or None for any other DAG. A file that is broken raises ConfigError."""
    with create_session() as session:
        serialized = SerializedDagModel.get(dag_id, session=session)
        file = serialized.dag.default_args.get("pipeline_file") if serialized else None
    return load_pipeline(file) if file else None
