"""Inference of a mask encoding from the stored values and the label set."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import cast, get_args

from rainrig_core.errors import InputError, PictureError, suggest_name
from rainrig_core.interfaces.mask_decoding import ClassTable, MaskDecoder, MaskEncoding
from rainrig_core.media.masks import BLACK, VOID, MaskSummary, MaskValue, get_full_scale

_Decodings = dict[int, bytes]
"""The look-up table of each mask that a decoder accepts, by the index of its summary."""


def create_decoder(
    label_set: ClassTable, summaries: Sequence[MaskSummary], encoding: MaskEncoding
) -> MaskDecoder:
    """Return the decoder for an `encoding` that the user chose."""
    validate_encoding(label_set, encoding)
    levels = {value.brightness for value in _collect_values(summaries)} - {0, 1}
    if any(summary.format.inexact_reason for summary in summaries):
        foreground_level = max(levels, default=255) if max(levels, default=0) <= 8 else 255
    elif len(levels) == 1 and max(levels) > 1:
        foreground_level = max(levels)
    else:
        foreground_level = get_full_scale(max(levels, default=1))
    return MaskDecoder(label_set, encoding, is_explicit=True, foreground_level=foreground_level)


def validate_encoding(label_set: ClassTable, encoding: str) -> MaskEncoding:
    """Return `encoding`, or raise `InputError` if it is unknown or does not suit `label_set`."""
    if encoding not in (encodings := get_args(MaskEncoding)):
        raise InputError(
            f"There is no mask encoding '{encoding}'. {suggest_name(encoding, encodings)}"
        )
    if encoding in ("binary", "alpha") and len(label_set.classes) != 2:
        raise InputError(
            f"The mask encoding '{encoding}' needs 2 classes, "
            f"but '{label_set.name}' has {len(label_set.classes)}."
        )
    return cast("MaskEncoding", encoding)


def infer_decoder(
    label_set: ClassTable, summaries: Sequence[MaskSummary], option: str
) -> MaskDecoder:
    """Return the decoder that accepts the most masks, or raise `PictureError` if it is unclear.

    `option` is how the user sets the encoding, with `{}` for its value.
    """
    decodings = {
        decoder.encoding: (decoder, _build_lookup_tables(decoder, summaries))
        for decoder in _list_candidates(label_set, summaries)
    }
    best, accepted = max(decodings.values(), key=lambda entry: len(entry[1]))
    for decoder, tables in decodings.values():
        # A few damaged files are reported one by one, but not files in a second encoding.
        if other_indices := tables.keys() - accepted.keys():
            best_indices = (accepted.keys() - tables.keys()) or accepted.keys()
            raise PictureError(
                "The masks are not in one encoding: "
                f"{_describe_mask(summaries[min(best_indices)])} is "
                f"'{best.encoding}', but {_describe_mask(summaries[min(other_indices)])} is "
                f"'{decoder.encoding}'. Convert them, or set "
                f"{option.format(best.encoding)} or {option.format(decoder.encoding)}."
            )
    if 2 * len(accepted) < len(summaries):
        rejected = next(summary for index, summary in enumerate(summaries) if index not in accepted)
        raise PictureError(_explain_rejection(best, rejected, option))
    tied_decoders = {
        encoding: decoder
        for encoding, (decoder, tables) in decodings.items()
        if len(tables) == len(accepted)
    }
    alternatives = [encoding for encoding in tied_decoders if decodings[encoding][1] != accepted]
    if not alternatives:
        return best
    if selected := _break_tie(tied_decoders, [summaries[index] for index in accepted]):
        return selected
    alternative, alternative_tables = decodings[alternatives[0]]
    example = next(
        summaries[index] for index in accepted if accepted[index] != alternative_tables[index]
    )
    raise PictureError(
        f"The mask encoding is ambiguous: {_describe_mask(example)} can be read as "
        f"{best.describe()} or as {alternative.describe()}. "
        f"Set {option.format(best.encoding)} or {option.format(alternative.encoding)}."
    )


def suggest_remedy(label_set: ClassTable, option: str) -> str:
    """Return the advice for masks that were compressed or interpolated."""
    advice = "Save masks as PNG, and resize them with nearest-neighbour interpolation"
    if len(label_set.classes) == 2:
        return f"{advice}, or set {option.format('binary')} to threshold them."
    return f"{advice}. Only two-class masks can be thresholded, with {option.format('binary')}."


def _collect_values(summaries: Sequence[MaskSummary]) -> set[MaskValue]:
    return {value for summary in summaries for value in summary.values.values()}


def _list_candidates(label_set: ClassTable, summaries: Sequence[MaskSummary]) -> list[MaskDecoder]:
    values = _collect_values(summaries)
    if {value.colour for value in values} == {BLACK} and len({value.alpha for value in values}) > 1:
        validate_encoding(label_set, "alpha")
        return [MaskDecoder(label_set, "alpha")]
    has_void_evidence = any(
        {1, VOID} <= {value.number for value in summary.values.values()} <= {0, 1, VOID}
        for summary in summaries
    )
    encodings: list[MaskEncoding] = ["ids", "colours", "grey"]
    if _has_reordered_palettes(summaries):
        encodings.remove("ids")
    candidates = [
        MaskDecoder(label_set, encoding, has_void_evidence=has_void_evidence)
        for encoding in encodings
    ]
    if label_set.is_binary:
        level = 65535 if any(value.level == 65535 for value in values) else 255
        candidates.append(MaskDecoder(label_set, "binary", foreground_level=level))
    return candidates


def _has_reordered_palettes(summaries: Sequence[MaskSummary]) -> bool:
    """Return whether each file numbers the same colours differently, so that indices are no ids."""
    indices_by_colour, colours_by_index = defaultdict(set), defaultdict(set)
    for value in _collect_values(summaries):
        if value.palette_index is not None:
            indices_by_colour[value.colour].add(value.palette_index)
            colours_by_index[value.palette_index].add(value.colour)
    return any(
        len(indices) > 1 and any(len(colours_by_index[index]) > 1 for index in indices)
        for indices in indices_by_colour.values()
    )


def _build_lookup_tables(decoder: MaskDecoder, summaries: Sequence[MaskSummary]) -> _Decodings:
    decodings = {}
    for index, summary in enumerate(summaries):
        with suppress(PictureError):
            decodings[index] = decoder.build_table(summary).tobytes()
    return decodings


def _break_tie(
    tied_decoders: dict[MaskEncoding, MaskDecoder], summaries: Sequence[MaskSummary]
) -> MaskDecoder | None:
    """Choose among decoders that all accept `summaries`, but give different ids."""
    decoder = next(iter(tied_decoders.values()))
    class_colours = set(decoder.label_set.classes.values())
    values = _collect_values(summaries)
    colours = {value.colour if value.alpha else BLACK for value in values}
    with_palette = [summary for summary in summaries if summary.format.palette]
    if "grey" in tied_decoders and with_palette and {value.level for value in values} - {0, 255}:
        return tied_decoders["grey"]  # near-black greys are ids, not a visualization palette
    if with_palette and all(map(decoder.has_unrelated_palette, with_palette)):
        return tied_decoders.get("ids")
    if "colours" not in tied_decoders:
        return None
    has_class_palette = any(
        class_colours.intersection(summary.format.palette) - {BLACK} for summary in with_palette
    )
    if colours != {BLACK}:
        is_chromatic = any(value.level is None for value in values)
        return tied_decoders["colours"] if is_chromatic or colours <= class_colours else None
    if BLACK in class_colours:
        return None
    is_rgb = len(class_colours) > 2 and all(summary.format.is_rgb for summary in summaries)
    return tied_decoders["colours"] if has_class_palette or is_rgb else tied_decoders.get("ids")


def _explain_rejection(best: MaskDecoder, summary: MaskSummary, option: str) -> str:
    label_set, values = best.label_set, summary.values.values()
    colours = {value.colour for value in values} - {BLACK}
    # Name the value that is wrong in the encoding that the file most resembles.
    has_class_colours = not colours.isdisjoint(label_set.classes.values()) and (
        not best.has_unrelated_palette(summary)
    )
    is_chromatic = any(value.number is None for value in values)
    is_grey = all(value.level is not None for value in values)
    if best.encoding != "alpha":
        best = MaskDecoder(
            label_set, "colours" if is_chromatic or (has_class_colours and not is_grey) else "ids"
        )
    try:
        best.build_table(summary)
        cause = f"The palettes differ between files, such as {summary.format.path}."
    except PictureError as error:
        cause = str(error)
    if summary.format.inexact_reason:
        return f"{cause} {suggest_remedy(label_set, option)}"
    if any(value.alpha < 255 for value in values) and best.encoding != "colours":
        choices = "ids to read transparent pixels as void, binary or alpha to threshold two classes"
        return f"{cause} Set {option.format('NAME')}: {choices}."
    if summary.format.palette:
        return f"{cause} Check the label set, or set {option.format('ids')} to ignore the palette."
    return (
        f"{cause} Check the `classes` and `void` of the label set. "
        f"If the masks were interpolated: {suggest_remedy(label_set, option)}"
    )


def _describe_mask(summary: MaskSummary) -> str:
    values = [
        str(value.colour if value.number is None else value.number)
        for value in summary.values.values()
    ]
    return f"{summary.format.path} ({', '.join(values[:4])}{', ...' * (len(values) > 4)})"
