"""`poe-cvx tagger`: annotate music with words, and search it by them."""

import click

from poe_cvx.commands.tagger import evaluation, querying, training, vocabulary


@click.group("tagger")
def command() -> None:
    """Annotate music with words, and search it by description.

    \b
    A tagger learns from a data directory that contains:
        songs.csv        id,path,artist,title,album,year    s1,audio/s1.mp3,Blur,Song 2,Blur,1997
        annotations.csv  id,word,weight                     s1,electric guitar,0.9
        vocabulary.csv   word,category (optional)           electric guitar,instrument
        judgements.csv   id,WORD,WORD,... (optional)        a row of 1 and 0 for each listener
    Audio may be WAV, FLAC, OGG, AIFF, MP3 or M4A. Without --data, the songs are the synthetic demo's.
    """


for subcommand in (
    training.train_tagger,
    training.index_songs,
    evaluation.run_evaluation,
    querying.annotate_songs,
    querying.search_songs,
    vocabulary.list_words,
    vocabulary.mine_reviews,
):
    command.add_command(subcommand)
