"""What GitHub's tokens, private keys and other credentials look like, as regular expressions."""

TOKEN_PREFIX = r"(?:gh[pousr]_|github_pat_)"
TOKEN = rf"{TOKEN_PREFIX}\w{{30}}[\w.-]*"
"""A whole GitHub token, too long to be an ordinary name. An installation's token can hold the dots of a JWT."""
PRIVATE_KEY = "PRIVATE KEY"
"""The words in the first and last line of every PEM private key."""
CREDENTIAL = "|".join(
    [
        rf"-----BEGIN [A-Z ]*{PRIVATE_KEY}-----(?s:.*?)(?:-----END [A-Z ]*{PRIVATE_KEY}-----|\Z)",
        r"(?:LS0tLS1CRUdJT|\bMII)[\w+/=]{20,}",  # PEM in base64, as a Kubernetes Secret holds it, and a key's body.
        TOKEN,
        rf"\b(?:{TOKEN_PREFIX}|k8s-aws-v1\.|eyJ)[\w.-]{{16,}}",  # Also a token cut short, an EKS token and a JWT.
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    ]
)
"""The whole of each credential in a longer text, for masking."""
