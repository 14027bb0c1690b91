from pathlib import Path
from typing import Annotated

from streamgom.cli.options import Files, RecordOptions, RunOptions, given, text, with_groups


@with_groups
def statements(
    files: Files,
    *,
    amount: Annotated[
        str | None, text("FIELD", "Each line's amount, or a product: 'Quantity*UnitPrice'.")
    ] = None,
    debit: Annotated[str | None, text("FIELD", "Instead of --amount: what goes out.")] = None,
    credit: Annotated[str | None, text("FIELD", "Instead of --amount: what comes in.")] = None,
    period: Annotated[
        str | None, text("day|week|month", "Periods begin in --timezone. [default: month]")
    ] = None,
    opening: Annotated[Path | None, text("FILE", "A CSV file of accounts and balances.")] = None,
    decimals: Annotated[
        int | None, text("N", "The most decimal places that a number has. [default: 4]")
    ] = None,
    collect: Annotated[list[str] | None, text("FIELD", "Show this field on each line.")] = None,
    run: RunOptions,
    records: RecordOptions,
) -> None:
    """Draw up account statements with exact balances.

    \b
    Examples:
      streamgom statements ledger.csv --key account --time booked --amount amount
      streamgom statements orders.csv --key customer --time date --amount 'quantity*price' --to out/
    """
    from streamgom.cli.running import parse_flags, run_on_files

    job = given(
        kind="statements",
        amount=amount,
        debit=debit,
        credit=credit,
        period=period,
        timezone=records.timezone,
        opening=opening,
        decimals=decimals,
        collect=collect and ",".join(collect),
    )
    config = parse_flags({"job": job, "input": given(records)})
    run_on_files(config, files, run)
