"""One turn of a chat: who is speaking, what they asked for, and what the model is sent."""
