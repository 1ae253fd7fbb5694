"""Writes the secrets of docker-compose.yml to .env, in the working folder. Needs only Python."""

import base64
import secrets
import sys
from pathlib import Path


def main() -> None:
    # Hexadecimal, because the passwords go into URLs unquoted.
    values = {
        "ADMIN_PASSWORD": secrets.token_hex(12),
        "POSTGRES_PASSWORD": secrets.token_hex(24),
        "REDIS_PASSWORD": secrets.token_hex(24),
        "API_SECRET_KEY": secrets.token_hex(32),
        "JWT_SECRET": secrets.token_hex(64),
        "FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
    }
    file = Path(".env")
    try:
        file.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        sys.exit(".env exists, and is left as it is: new secrets would lock out the database.")
    file.write_text("".join(f"{name}={value}\n" for name, value in values.items()))
    print("Wrote .env. Log in as admin, with the ADMIN_PASSWORD in it.")


if __name__ == "__main__":
    main()
