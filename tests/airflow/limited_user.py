"""Prints what a user of the FAB auth manager gets from the pages, if they may read one DAG.

Arguments: that DAG's id, then the paths to ask for. The simple auth manager has no such users.
"""

import json
import sys

from airflow.api_fastapi.app import create_app, get_auth_manager
from fastapi.testclient import TestClient

if __name__ == "__main__":
    dag_id, *paths = sys.argv[1:]
    with TestClient(create_app()) as client:
        manager = get_auth_manager()
        with manager.flask_app.app_context():
            security = manager.security_manager
            role = security.add_role("reader")
            for resource in (f"DAG:{dag_id}", "DAG Runs"):
                permission = security.create_permission("can_read", resource)
                security.add_permission_to_role(role, permission)
            user = security.add_user("reader", "A", "Reader", "reader@example.com", role, "secret")
            headers = {"Authorization": f"Bearer {manager.generate_jwt(user)}"}
        answers = [client.get(path, headers=headers) for path in paths]
    print(json.dumps([(answer.status_code, answer.text) for answer in answers]))
