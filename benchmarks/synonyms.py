"""Accuracy of synonym matching for query words that are not in CAL500's vocabulary.

python benchmarks/synonyms.py SHARED/data/cal500-labels

The expected matches are model-labelled. The rule was chosen on the first list, and the second is reported.
"""

import csv
import sys
from pathlib import Path

from poe_cvx.encoders.encoder import Encoder
from poe_cvx.tagger.vocabulary import Vocabulary

# WORD=a|b is correct if the matched word has a or b in its label. WORD alone should have no match.
WORD_LISTS = {
    "development": """
        peaceful=calm|mellow relaxing=calm|mellow furious=angry joyful=happy|cheerful melancholy=sad unhappy=sad
        energetic=high.energy|exciting quick=fast strange=weird gentle=tender|calm techno=electronica|synth
        keyboard=piano|organ|synth workout=exercising bedtime=sleep woman=female shouting=screaming cello=violin|string
        percussion=drum mighty=powerful upbeat=cheerful|happy|positive|high.energy gloomy=sad|negative concert=live
        raspy=gravelly homework=studying chill=mellow|calm banana tuesday purple invoice elephant partita london asdfgh
        beethoven kitchen umbrella unpleasant=negative boring=steady|monotone
    """,
    "test": """
        tranquil=calm|mellow serene=calm|mellow enraged=angry merry=happy|cheerful sorrowful=sad depressing=sad|negative
        lively=high.energy|exciting|cheerful speedy=fast odd=weird delicate=tender|light edm=electronica|dance
        sax=saxophone gym=exercising nap=sleep girl=female yelling=screaming viola=violin|string bongos=drum
        forceful=powerful|aggressive hopeful=optimistic|positive miserable=sad|negative unplugged=acoustic
        hoarse=gravelly roadtrip=driving sluggish=slow|low.energy brass=horn|trumpet|trombone carrot friday yellow
        receipt giraffe sonata paris qwerty mozart window bicycle unromantic=negative unexciting=low.energy|monotone
    """,
}


def main(data_directory: Path) -> None:
    with (data_directory / "vocabulary.csv").open() as file:
        vocabulary = Vocabulary(*zip(*((row["word"], row["category"]) for row in csv.DictReader(file)), strict=True))
    encoder = Encoder.named("text")
    for name, entries in WORD_LISTS.items():
        counts = dict.fromkeys(["right", "wrong", "missed", "rightly unknown"], 0)
        for query_word, _, expected in (entry.partition("=") for entry in entries.split()):
            matches = vocabulary.match_words(query_word) or vocabulary.find_synonym(query_word, encoder)
            labels = [vocabulary.labels[word_index].replace(" ", ".") for word_index in matches]
            if labels:
                outcome = (
                    "right"
                    if expected and any(substring in labels[0] for substring in expected.split("|"))
                    else "wrong"
                )
            else:
                outcome = "missed" if expected else "rightly unknown"
            counts[outcome] += 1
            if outcome == "wrong":
                print(f"  {query_word} was matched to {labels[0]}")
        print(name, counts)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
