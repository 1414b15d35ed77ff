"""Groups of English near-synonyms for the mood of music, which give suggestions without a text encoder."""

# Model-labelled. A word that is part of opposite labels, as "energy" is of high energy and low energy, is omitted.
_GROUP_TEXT = """
    happy joyful cheerful cheery upbeat merry glad jolly sunny uplifting euphoric festive positive optimistic feel-good
    sad sorrowful melancholy melancholic gloomy mournful depressing unhappy tearful downbeat miserable heartbroken
    calm relaxing peaceful soothing serene tranquil mellow chill laid-back restful meditative quiet sleepy
    angry aggressive furious fierce violent harsh hostile
    tense anxious nervous suspenseful uneasy stressful restless agitated
    scary frightening creepy eerie spooky ominous sinister dark
    exciting energetic lively thrilling arousing vigorous upbeat
    powerful strong epic heroic mighty triumphant intense
    tender gentle soft sweet affectionate warm delicate
    romantic loving passionate sensual tender
    nostalgic wistful sentimental bittersweet dreamy longing
    solemn majestic sacred spiritual serious stately ceremonial
    amazing wonderful awesome astonishing magical breathtaking
    playful funny humorous silly whimsical quirky lighthearted carefree
    weird bizarre strange odd eccentric experimental
    emotional touching moving poignant heartfelt
    boring dull tedious monotonous
"""
SYNONYM_GROUPS = tuple(tuple(line.split()) for line in _GROUP_TEXT.strip().splitlines())
