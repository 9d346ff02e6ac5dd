"""Notes are written for whoever runs the monitor. These are the same for whoever gets a report."""

import re

from monitor.estimation import note_phrases as phrases

# What no entry knows stays as it is, so no caveat is lost.
_REWORDED = [
    (re.compile(pattern, re.IGNORECASE), words)
    for pattern, words in (
        (
            r"The scores contradict label shift: about (\S+) of them .*?classes\.",
            r"The classifier has drifted: about \1 of its scores are unlike those on its test set.",
        ),
        (rf"{phrases.TOO_FEW_EVENTS} \((\d+)\) events", r"Under \1 events are too few to estimate"),
        (rf"{phrases.LABELS_TOO_OLD} = \S+ allows", "The newest labels are too old to use"),
        (r"labels are [\d,]+ windows old", "labels are from an earlier time"),
        (r"so this rests on the scores alone", "so this rests on the test set alone"),
        (
            rf"Only (.*?) {phrases.ODD_SEGMENT}(: give the reference .*?\"\)?)?\.",
            r"The classifier may treat \1 differently from the rest.",
        ),
        (
            rf"{phrases.LABELS_LEFT_OUT}, as they do not look like a random sample(: .*?)?\.(?!\d)",
            "labels were left out, as they may not be typical of the whole period.",
        ),
        (rf"{phrases.TAKEN_AS_TRUE}, as no error rates apply to them", "are taken to be right"),
        (phrases.GROUPS_WITHOUT_LABELS, "are of kinds that have no labels"),
        (r"have no reference", "are of kinds that the test set lacks"),
        (r"have a \S+ value that the reference lacks", "are of kinds that the test set lacks"),
        (r"which only `adapt = true` allows for", "which this estimate does not allow for"),
        (r": that takes auto, with adapt = true", ""),
        (
            r"retention\.panes has deleted (.*?) before (\S+),",
            r"\1 before \2 are no longer stored,",
        ),
        (r"reference group", "kind of event"),
        (r"\b(the|another|period's) reference(s?)\b(?! =)", r"\1 test set\2"),
        (r"\bon (each|both) side(s?)\b", r"in \1 period\2"),
        (r"\b(the|two|each|a) side(s?)\b", r"\1 period\2"),
    )
]
# Sentences that say which setting to change or which command to run.
_ADVICE = re.compile(
    r"Label (events at random|every exported)|If (every event gets|they are a random)"
    r"|They count once|Add reference rows|`prevmon "
)
# A sentence that leans on the one before stays with it.
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z\d`])")
_LEANING = re.compile(r"The interval|They |[\d,]+ of them|Each event|With enough|Labelling|If some")


def in_plain_words(note: str) -> list[str]:
    """The caveats in a note, which may join several."""
    caveats: list[str] = []
    for sentence in _BETWEEN_SENTENCES.split(note):
        if _ADVICE.match(sentence):
            continue
        for pattern, words in _REWORDED:
            sentence = pattern.sub(words, sentence)
        if caveats and _LEANING.match(sentence):
            caveats[-1] += f" {sentence}"
        else:
            caveats.append(sentence)
    return caveats
