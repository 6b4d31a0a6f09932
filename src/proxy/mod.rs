//! Failover for any OpenAI or Anthropic client.
