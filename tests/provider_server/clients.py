"""The real clients. Each is given its address and credentials, so that it looks for neither."""

from importlib import import_module

_KEY = {"api_key": "test-key"}
_OPENAI = {**_KEY, "model": "gpt-4o", "base_url": "{url}/v1", "max_retries": 0}
# Gemini's and Mistral's `max_retries` count the first attempt.
CLIENTS = {
    "openai": ("langchain_openai.ChatOpenAI", _OPENAI),
    "responses": ("langchain_openai.ChatOpenAI", {**_OPENAI, "use_responses_api": True}),
    "azure": (
        "langchain_openai.AzureChatOpenAI",
        {
            **_KEY,
            "azure_deployment": "gpt-4o",
            "azure_endpoint": "{url}",
            "api_version": "2024-10-21",
            "max_retries": 0,
        },
    ),
    "anthropic": (
        "langchain_anthropic.ChatAnthropic",
        {**_KEY, "model": "claude-haiku-4-5", "base_url": "{url}", "max_retries": 0},
    ),
    "gemini": (
        "langchain_google_genai.ChatGoogleGenerativeAI",
        {
            **_KEY,
            "model": "gemini-3.5-flash",
            "base_url": "{url}",
            "vertexai": False,
            "max_retries": 1,
        },
    ),
    "bedrock": (
        "langchain_aws.ChatBedrockConverse",
        {
            "model": "us.anthropic.claude-sonnet-4-6",
            "endpoint_url": "{url}",
            "region_name": "us-east-1",
            "aws_access_key_id": "TESTKEYID",
            "aws_secret_access_key": "test-key",
            "max_retries": 0,
        },
    ),
    "groq": (
        "langchain_groq.ChatGroq",
        {**_KEY, "model": "llama-3.3-70b-versatile", "base_url": "{url}/groq", "max_retries": 0},
    ),
    "mistral": (
        "langchain_mistralai.ChatMistralAI",
        {**_KEY, "model": "mistral-large-latest", "base_url": "{url}/mistral", "max_retries": 1},
    ),
    "deepseek": (
        "langchain_deepseek.ChatDeepSeek",
        {**_KEY, "model": "deepseek-v4-pro", "base_url": "{url}/deepseek", "max_retries": 0},
    ),
    "openrouter": (
        "langchain_openrouter.ChatOpenRouter",
        {**_KEY, "model": "openai/gpt-4o", "base_url": "{url}/openrouter", "max_retries": 0},
    ),
    "ollama": ("langchain_ollama.ChatOllama", {"model": "llama3", "base_url": "{url}"}),
}
DECIDERS = {
    "OpenAIClassifier": (
        "langchain_openai.decisions.OpenAIClassifier",
        {**_OPENAI, "model": "gpt-6-luna"},
    ),
    "GoogleGenAIClassifier": (
        "langchain_google_genai.GoogleGenAIClassifier",
        {**_KEY, "model": "gemini-decision-1", "base_url": "{url}", "max_retries": 1},
    ),
}


def build(provider, url, **options):
    path, defaults = (CLIENTS | DECIDERS)[provider]
    module, name = path.rsplit(".", 1)
    aimed = {k: v.format(url=url) if isinstance(v, str) else v for k, v in defaults.items()}
    model = getattr(import_module(module), name)(**aimed | options)
    if provider == "openrouter" and not model.max_retries:
        model.client.sdk_configuration.retry_config = None  # or it retries a 500 for an hour
    return model
