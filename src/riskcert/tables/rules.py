"""The ways in which releases read the same file differently.

A certificate is replayed on its table, which must then give the values that it gave at first. So a
change to what any file gives needs a field here, and a new entry in `RULES` that differs from the
last in that field. Its number becomes the default of `Options.rules`. A recipe leaves the default
out, so a migration must write the old number into saved ones, as `recipe_with_reading_rules` does.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Rules:
    """What one set of rules does. The defaults are those of release 0.1.0.

    Attributes:
        code_page: The encoding of every text that is not Unicode, or None if that is guessed.
        finds_aligned_columns: Blanks may separate cells though the lines hold tabs or commas.
        finds_header_blocks: A header may have several rows, or stand behind a comment sign.
        skips_repeated_headers: A row that repeats the header is passed over.
        asks_about_thousands_points: 1.684 beside 590 gets a question.
        asks_about_summaries: Rows that look like totals or means get a question.
        asks_about_label_spelling: "Pass" among "pass" gets a question.
        drops_named_empty_columns: An empty column is left out even if it has a name.
        reads_fortran_numbers: A column of cells such as 1.5D+01 holds numbers.
        commas_outweigh_codes: One 07 among numbers with a comma does not make their column text.
        matches_missing_by_value: The user's mark -999 for a missing cell also stands for -999.0.
        spells_text_by_cell: The text of a cell does not depend on the others in its column.
        keeps_long_codes: A workbook's text of over 18 digits is not rounded as a number is.
        reads_durations: A workbook's durations are text such as 28:48:00, not dates in 1900.
    """

    code_page: str | None = "cp1252"
    finds_aligned_columns: bool = False
    finds_header_blocks: bool = False
    skips_repeated_headers: bool = False
    asks_about_thousands_points: bool = False
    asks_about_summaries: bool = False
    asks_about_label_spelling: bool = False
    drops_named_empty_columns: bool = False
    reads_fortran_numbers: bool = False
    commas_outweigh_codes: bool = False
    matches_missing_by_value: bool = False
    spells_text_by_cell: bool = False
    keeps_long_codes: bool = False
    reads_durations: bool = False


_RELEASE_0_1 = Rules()
_RELEASE_0_2 = replace(
    _RELEASE_0_1,
    code_page=None,
    finds_aligned_columns=True,
    finds_header_blocks=True,
    skips_repeated_headers=True,
    asks_about_thousands_points=True,
    asks_about_summaries=True,
    asks_about_label_spelling=True,
    drops_named_empty_columns=True,
    reads_fortran_numbers=True,
    commas_outweigh_codes=True,
    matches_missing_by_value=True,
    spells_text_by_cell=True,
    keeps_long_codes=True,
    reads_durations=True,
)

# By their number in `Options.rules`.
RULES = {1: _RELEASE_0_1, 2: _RELEASE_0_2}
