"""What the programs for text read."""

SENTENCES = [
    "A dog runs across the wet field.",
    "The puppy plays outside.",
    "Taxes are due at the end of April, unless you have asked for more time.",
    "This film is a dull and joyless mess.",
    "What a warm, funny and generous book!",
    "Der Zug nach Köln fährt um acht Uhr ab.",
    "ok",
    "The committee met on Tuesday, and after three hours of debate, in which nobody changed sides, "
    "agreed to meet again on Thursday.",
]
PROMPTS = ["The capital of France is", "Once upon a time, in a village by the sea,"]
