"""The addresses of object stores, apart from their clients, which are slow to load."""

#: For each scheme, what sets up its client.
SETUP = {
    "s3": "the AWS credentials and AWS_ENDPOINT_URL",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS",
    "az": "AZURE_STORAGE_ACCOUNT_NAME and that account's key, token or identity",
}


def is_in_bucket(address: str) -> bool:
    return address.startswith(tuple(f"{scheme}://" for scheme in SETUP))
