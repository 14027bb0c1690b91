from typing import Annotated

from typer import Option

from streamgom.cli.options import Files, RecordFlags, RunFlags, given, switch, text, with_groups


@with_groups
def statements(
    files: Files,
    *,
    amount: Annotated[
        str | None, text("FIELD", "Each line's amount, or a product: 'Quantity*UnitPrice'.")
    ] = None,
    debit: Annotated[str | None, text("FIELD", "Instead of --amount: what goes out.")] = None,
    credit: Annotated[str | None, text("FIELD", "Instead of --amount: what comes in.")] = None,
    side: Annotated[
        str | None, text("FIELD", "With --amount: the field that says debit or credit.")
    ] = None,
    debit_sign: Annotated[
        str | None, text("positive|negative", "How an ordinary debit is written.")
    ] = None,
    currency: Annotated[
        str | None, text("FIELD", "A statement for each currency; 'none' to ignore them.")
    ] = None,
    newest_first: Annotated[
        bool | None,
        Option(
            "--newest-first/--oldest-first",
            help="The order of lines of equal time. The default follows the file's dates.",
            show_default=False,
        ),
    ] = None,
    empty_periods: Annotated[
        bool, switch("--empty-periods", "Also give statements for periods with no line.")
    ] = False,
    mark_rejected: Annotated[
        bool, switch("--mark-rejected", "Add a column that counts an account's rejected lines.")
    ] = False,
    period: Annotated[
        str | None, text("day|week|month", "Periods begin in --timezone. [default: month]")
    ] = None,
    opening: Annotated[
        str | None, text("FILE", "A CSV file of accounts and balances; with no --key, a number.")
    ] = None,
    decimals: Annotated[
        int | None, text("N", "The most decimal places that a number has. [default: 4]")
    ] = None,
    collect: Annotated[list[str] | None, text("FIELD", "Show this field on each line.")] = None,
    run: RunFlags,
    records: RecordFlags,
) -> None:
    """Draw up account statements with exact balances.

    \b
    Examples:
      streamgom statements export.csv --time date --amount amount --opening 250.00
      streamgom statements ledger.csv --key account --time booked --amount amount
      streamgom statements orders.csv --key customer --time date --amount 'quantity*price' --to out/
    """
    from streamgom.cli.running import parse_flags, run_on_files

    job = given(
        kind="statements",
        amount=amount,
        debit=debit,
        credit=credit,
        side=side,
        debit_sign=debit_sign,
        currency=currency,
        empty_periods=empty_periods,
        mark_rejected=mark_rejected,
        period=period,
        timezone=records.timezone,
        opening=opening,
        decimals=decimals,
        collect=collect and ",".join(collect),
    )
    config = parse_flags({"job": job | {"newest_first": newest_first}, "input": given(records)})
    run_on_files(config, files, run)
