"""An S3 server: MinIO."""

from tests.servers.process import LOOPBACK, Process, free_port, http_get
from tests.servers.programs import find_program


class S3Address:
    access_key = "streamgom"
    secret_key = "s3-secret-7d41e2"
    region = "us-east-1"

    def __init__(self, endpoint):
        self.endpoint = endpoint

    @property
    def environment(self):
        """What points any AWS client at this server, and at nothing else."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def filesystem(self):
        from pyarrow.fs import S3FileSystem

        return S3FileSystem(
            access_key=self.access_key,
            secret_key=self.secret_key,
            region=self.region,
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
            connect_timeout=60,
            request_timeout=60,
        )

    def bucket(self, name):
        """Create a bucket and return its `s3://` address."""
        self.filesystem().create_dir(name)
        return f"s3://{name}"


class S3(Process, S3Address):
    def __init__(self, folder):
        address = f"{LOOPBACK}:{free_port()}"
        S3Address.__init__(self, f"http://{address}")
        command = [find_program("minio"), "server", "data", "--address", address]
        command += ["--certs-dir", "certs"]
        environment = {
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        super().__init__(command, folder / "minio.log", env=environment, cwd=folder)

    def ready(self):
        return http_get(f"{self.endpoint}/minio/health/cluster")[0] == 200
