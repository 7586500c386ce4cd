"""Write an error in a provider's own shape. Without a `code`, it gets the usual one."""

_ANTHROPIC = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_GEMINI = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
_BEDROCK = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def write_error(reply, provider):
    """Return the body and the headers of an error."""
    text, status, code = reply.text, reply.status, reply.code
    if provider == "bedrock":
        kind = code or _BEDROCK.get(status, "InternalServerException")
        return {"message": text}, {"x-amzn-ErrorType": kind}
    reasons = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code}]
    bodies = {
        "openai": {"error": {"message": text, "param": None, "code": code}},
        "anthropic": {
            "type": "error",
            "error": {"type": code or _ANTHROPIC.get(status, "api_error"), "message": text},
        },
        "gemini": {
            "error": {
                "code": status,
                "message": text,
                "status": _GEMINI.get(status, "INTERNAL"),
                "details": reasons if code else [],
            }
        },
        "mistral": {"object": "error", "message": text, "type": code, "param": None},
        "openrouter": {"error": {"code": status, "message": text}},
        "ollama": {"error": text},
    }
    return bodies[provider], {}
