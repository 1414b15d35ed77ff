"""A wavetable synthesiser that renders a few bars of chords, bass, melody and drums."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray

SYNTHESIS_SAMPLE_RATE = 22050
STEPS_PER_BAR = 8
TAIL_SECONDS = 1.2
WAVETABLE_SIZE = 2048
SCALES = {False: (0, 2, 4, 5, 7, 9, 11), True: (0, 2, 3, 5, 7, 8, 10)}  # keyed by `Arrangement.minor`
PROGRESSIONS = {
    False: ((0, 5, 3, 4), (0, 4, 5, 3), (0, 3, 1, 4), (0, 2, 3, 4)),
    True: ((0, 5, 2, 6), (0, 3, 5, 4), (0, 6, 5, 6), (0, 5, 3, 6)),
}
MELODY_RHYTHMS = ("x.x.x-x.", "x--xx-x-", "x-xxx---", "x--x--x-", "xxx-x-x-", "x---x-x-")


class Instrument(NamedTuple):
    partials: tuple[float, ...]
    attack: float  # seconds
    decay: float  # of the amplitude, per second
    overtone_decay: float  # per second
    vibrato: float = 0.0  # in cycles of phase
    drive: float = 0.0


def _make_power_law_partials(count: int, slope: float) -> tuple[float, ...]:
    return tuple(partial**-slope for partial in range(1, count + 1))


INSTRUMENTS = {
    "piano": Instrument((1, 0.6, 0.3, 0.22, 0.12, 0.08, 0.04, 0.03), 0.004, 2.2, 2.0),
    "electric piano": Instrument((1, 0.25, 0.04, 0.2, 0, 0, 0.06), 0.004, 1.6, 5.0),
    "acoustic guitar": Instrument((1, 0.9, 0.55, 0.25, 0.05, 0.16, 0.18, 0.1, 0.04, 0.02, 0.05), 0.003, 3.0, 4.0),
    "electric guitar": Instrument(_make_power_law_partials(10, 1.1), 0.003, 1.5, 1.5, 0.02, 1.5),
    "distorted guitar": Instrument(_make_power_law_partials(7, 1.0), 0.003, 1.0, 0.5, 0.03, 5.0),
    "organ": Instrument((1, 0.8, 0.55, 0.35, 0, 0.2, 0, 0.15), 0.015, 0.0, 0.0, 0.04),
    "synthesizer": Instrument(_make_power_law_partials(18, 1.0), 0.004, 2.0, 7.0),
    "strings": Instrument(_make_power_law_partials(12, 1.4), 0.12, 0.1, 0.0, 0.06),
    "flute": Instrument((1, 0.2, 0.08, 0.02), 0.05, 0.3, 0.0, 0.08),
    "vibraphone": Instrument((1, 0, 0, 0.35, 0, 0, 0, 0, 0, 0.06), 0.002, 1.8, 6.0),
    "bass": Instrument((1, 0.55, 0.25, 0.1), 0.006, 1.8, 2.5),
}


class Arrangement(NamedTuple):
    """A song's synthesis parameters. In a pattern, "x" starts a note, "-" sustains it and "." is a rest."""

    tempo: float
    minor: bool
    backing: str
    lead: str
    chords: str
    arpeggio: bool
    sevenths: bool
    bass: str
    drums: tuple[str, str, str]  # kick, snare and hi-hat
    drum_level: float
    drum_machine: bool
    swing: float


def render_song(arrangement: Arrangement, rng: np.random.Generator) -> FloatArray:
    """Return about eight seconds of mono samples, ending on the tonic chord."""
    step_seconds = 30 / arrangement.tempo
    bar_count = int(np.clip(round(7 / (STEPS_PER_BAR * step_seconds)), 2, 6))
    key, scale = int(rng.integers(48, 58)), SCALES[arrangement.minor]
    progression = PROGRESSIONS[arrangement.minor][rng.integers(4)]
    mix = np.zeros(int((bar_count * STEPS_PER_BAR * step_seconds + TAIL_SECONDS) * SYNTHESIS_SAMPLE_RATE), np.float32)

    def add_sound(sound: FloatArray, bar: int, step_index: int, gain: float) -> None:
        start = int(
            (bar * STEPS_PER_BAR + step_index + arrangement.swing * (step_index % 2))
            * step_seconds
            * SYNTHESIS_SAMPLE_RATE
        )
        sound = sound[: len(mix) - start]
        mix[start : start + len(sound)] += np.float32(gain * rng.uniform(0.85, 1)) * sound

    def play_note(instrument: str, degree: int, bar: int, step_index: int, step_count: int, gain: float) -> None:
        pitch = key + 12 * (degree // 7) + scale[degree % 7]
        add_sound(_synthesise_note(instrument, pitch, round(step_count * step_seconds, 2)), bar, step_index, gain)

    rhythms = rng.choice(MELODY_RHYTHMS, 2)
    melody = 9
    for bar in range(bar_count):
        root = progression[-1] if bar == bar_count - 1 else progression[bar % 4]
        chord = [(root + interval) % 7 for interval in (0, 2, 4, 6)[: 3 + arrangement.sevenths]]
        voicing = [chord[0], chord[0] + 4] if arrangement.backing == "distorted guitar" else sorted(chord)
        for note_index, (step_index, step_count) in enumerate(_parse_pattern(arrangement.chords)):
            if arrangement.arpeggio:
                arpeggio_degrees = [*voicing, voicing[0] + 7, *voicing[:0:-1]]
                play_note(
                    arrangement.backing,
                    arpeggio_degrees[note_index % len(arpeggio_degrees)],
                    bar,
                    step_index,
                    step_count + 1,
                    0.42,
                )
            for degree in [] if arrangement.arpeggio else voicing:
                play_note(arrangement.backing, degree, bar, step_index, step_count, 0.22)
        for note_index, (step_index, step_count) in enumerate(_parse_pattern(arrangement.bass)):
            play_note("bass", (root + 3) % 7 - 10 + 4 * (note_index % 4 == 3), bar, step_index, step_count, 0.5)
        for step_index, step_count in _parse_pattern(rhythms[bar % 2]):
            # Long and accented notes are chord tones; the others are passing notes, one scale degree away.
            is_chord_tone = step_index % 4 == 0 or step_count > 1
            candidate_degrees = [
                candidate
                for candidate in range(7, 15)
                if (candidate % 7 in chord[:3] if is_chord_tone else abs(candidate - melody) == 1)
            ]
            melody = min(
                candidate_degrees, key=lambda degree: abs(degree - melody) + 3 * rng.random() + 2 * (degree == melody)
            )
            play_note(arrangement.lead, melody, bar, step_index, step_count, 0.42)
        for drum, pattern in zip(("kick", "snare", "hat"), arrangement.drums, strict=True):
            for step_index, _ in _parse_pattern(pattern):
                add_sound(_synthesise_drum(drum, arrangement.drum_machine), bar, step_index, arrangement.drum_level)
    for instrument, degree in (
        ("bass", -7),
        (arrangement.backing, 0),
        (arrangement.backing, 2),
        (arrangement.backing, 4),
        (arrangement.lead, 7),
    ):
        play_note(instrument, degree, bar_count, 0, int(TAIL_SECONDS / step_seconds), 0.3)

    dry = mix.copy()
    for delay, gain in ((0.031, 0.16), (0.067, 0.12), (0.113, 0.09), (0.75 * 2 * step_seconds, 0.12)):  # reverb
        mix[int(delay * SYNTHESIS_SAMPLE_RATE) :] += np.float32(gain) * dry[: -int(delay * SYNTHESIS_SAMPLE_RATE)]
    mix[-SYNTHESIS_SAMPLE_RATE // 2 :] *= np.linspace(1, 0, SYNTHESIS_SAMPLE_RATE // 2)
    return mix * (0.7 / np.abs(mix).max())


def _parse_pattern(pattern: str) -> list[tuple[int, int]]:
    """Return the start and the length of each note, in steps."""
    return [
        (index, len(pattern) - index - len(pattern[index + 1 :].lstrip("-")))
        for index, symbol in enumerate(pattern)
        if symbol == "x"
    ]


@cache
def _make_wavetable(name: str, partial_count: int) -> FloatArray:
    """Return one cycle of the instrument's first `partial_count` partials."""
    instrument = INSTRUMENTS[name]
    phases = np.outer(np.arange(1, partial_count + 1), np.arange(WAVETABLE_SIZE) * 2 * np.pi / WAVETABLE_SIZE)
    wave = np.array(instrument.partials[:partial_count]) @ np.sin(phases)
    if instrument.drive:
        # Overdrive adds overtones; remove those that would alias.
        wave = np.fft.irfft(np.fft.rfft(np.tanh(instrument.drive * wave))[: 2 * partial_count + 1], WAVETABLE_SIZE)
    return (0.5 * wave / wave.std()).astype(np.float32)


@lru_cache(256)
def _synthesise_note(name: str, pitch: int, seconds: float) -> FloatArray:
    instrument, release = INSTRUMENTS[name], 0.08
    frequency = 440 * 2 ** ((pitch - 69) / 12)
    time = np.arange(int((seconds + release) * SYNTHESIS_SAMPLE_RATE), dtype=np.float32) / SYNTHESIS_SAMPLE_RATE
    phase = frequency * time + instrument.vibrato * np.sin(2 * np.pi * 5.5 * time)
    table_indices = (phase * WAVETABLE_SIZE).astype(np.int32) & (WAVETABLE_SIZE - 1)
    partial_count = min(len(instrument.partials), int((5000 if instrument.drive else 9000) / frequency))
    full_wave, lowpass_wave = (
        _make_wavetable(name, partial_count)[table_indices],
        _make_wavetable(name, min(2, partial_count))[table_indices],
    )
    envelope = np.minimum(np.minimum(time / instrument.attack, 1), (time[-1] - time) / release)
    return (
        (lowpass_wave + (full_wave - lowpass_wave) * np.exp(-instrument.overtone_decay * time))
        * envelope
        * np.exp(-instrument.decay * time)
    )


@cache
def _synthesise_drum(name: str, is_drum_machine: bool) -> FloatArray:
    time = np.arange(int(0.35 * SYNTHESIS_SAMPLE_RATE)) / SYNTHESIS_SAMPLE_RATE
    noise = np.random.default_rng(0).standard_normal(len(time) + 2)
    if name == "kick":
        sweep = (48 if is_drum_machine else 62) * time + 3 * (1 - np.exp(-40 * time))
        sound = 1.1 * np.sin(2 * np.pi * sweep) * np.exp((-11 if is_drum_machine else -20) * time)
    elif name == "snare":
        body = 0 if is_drum_machine else 0.5 * np.sin(2 * np.pi * 185 * time) * np.exp(-30 * time)
        sound = body + 0.2 * (noise[2:] + noise[1:-1]) * np.exp((-32 if is_drum_machine else -20) * time)
    else:
        sound = 0.04 * np.diff(noise, 2) * np.exp((-80 if is_drum_machine else -35) * time)
    return (sound * (1 - time / time[-1])).astype(np.float32)
