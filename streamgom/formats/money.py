"""What people write around an amount: currencies, and words for debit and credit.

The scanner reads them as *marks*: a currency's name in the upper seven bytes of a number, and the
side in the lowest. Names are stored that way in a statement's state.
"""

# ruff: noqa: RUF001

CREDIT, DEBIT = 1, 2

#: ISO 4217, with some withdrawn codes that old ledgers still have, and the largest coins.
_CODES = """
    AED AFN ALL AMD ANG AOA ARS ATS AUD AWG AZN BAM BBD BDT BEF BGN BHD BIF BMD BND BOB BOV BRL
    BSD BTN BWP BYN BYR BZD CAD CDF CHE CHF CHW CLF CLP CNH CNY COP COU CRC CUC CUP CVE CZK DEM
    DJF DKK DOP DZD EEK EGP ERN ESP ETB EUR FIM FJD FKP FRF GBP GEL GHS GIP GMD GNF GRD GTQ GYD
    HKD HNL HRK HTG HUF IDR IEP ILS INR IQD IRR ISK ITL JMD JOD JPY KES KGS KHR KMF KPW KRW KWD
    KYD KZT LAK LBP LKR LRD LSL LTL LVL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MXV
    MYR MZN NAD NGN NIO NLG NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PTE PYG QAR RON RSD RUB RWF
    SAR SBD SCR SDG SEK SGD SHP SKK SLE SLL SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY
    TTD TWD TZS UAH UGX USD USN UYI UYU UYW UZS VED VEF VES VND VUV WST XAF XAG XAU XBA XBB XBC
    XBD XCD XCG XDR XOF XPD XPF XPT XSU XUA YER ZAR ZMK ZMW ZWG ZWL
    BTC ETH USDC USDT
"""
#: Signs and abbreviations that stand for one currency.
_SIGNS = """
    EUR=€,euro,euros GBP=£,￡ USD=US$,U$S CAD=C$,CA$,CAN$ AUD=A$,AU$ NZD=NZ$ HKD=HK$ SGD=S$ TWD=NT$
    MXN=MX$ BRL=R$ DOP=RD$ JPY=円,JP¥ CNY=CN¥,RMB KRW=₩,￦,원 INR=₹ RUB=₽,руб,руб.,р. TRY=₺,TL
    UAH=₴,грн,грн. ILS=₪ VND=₫,đ PHP=₱ NGN=₦ THB=฿ KZT=₸ GEL=₾ AZN=₼ CRC=₡ PYG=₲ GHS=₵ LAK=₭ MNT=₮
    BDT=৳ AMD=֏ KHR=៛ AFN=؋ PLN=zł CZK=Kč HUF=Ft BGN=лв,лв. IDR=Rp,Rp. MYR=RM ZAR=R PEN=S/,S/.
    KES=KSh CHF=SFr,SFr. BTC=₿
"""
#: Those that several currencies share. Each is a currency of its own here.
_SHARED_SIGNS = "$=$,＄ ¥=¥,￥ 元=元 kr=kr,kr. Rs=Rs,Rs.,₨ Fr=Fr,Fr. lei=lei ¢=¢ ¤=¤ ﷼=﷼"
_OTHER_SIGNS = map(chr, range(0x20A0, 0x20C1))  # Unicode's block of currency symbols

#: Each spelling's currency.
CURRENCIES = {name: name for name in (*_CODES.split(), *_OTHER_SIGNS)} | {
    spelling: name
    for name, spellings in (each.split("=") for each in f"{_SIGNS} {_SHARED_SIGNS}".split())
    for spelling in spellings.split(",")
}
#: Beside a number. Other letters there could be units, as in `10K`.
AMOUNT_SIDES = {CREDIT: "CR CR. C H credit", DEBIT: "DR DR. DB D S debit"}
#: In a column of their own.
COLUMN_SIDES = {
    CREDIT: """CR CR. C H K CRDT credit crédit crédito credito kredit haben gutschrift bij haber
        abono avere accredito deposit in income +""",
    DEBIT: """DR DR. DB D S DBIT debit débit débito debito debet soll belastung af debe cargo dare
        addebito withdrawal out expense - − –""",
}

_BY_LOWER_CASE = {spelling.lower(): name for spelling, name in CURRENCIES.items()}


def currency_named(text: str) -> str:
    """`EUR` for `eur` and `€`. Anything else is a currency too, such as `POINTS`."""
    return _BY_LOWER_CASE.get(text.strip().lower(), text.strip().upper())


def is_code(name: str) -> bool:
    """Whether it names one currency, as `USD` does and `$` does not."""
    return name.isascii() and name.isupper() and name in CURRENCIES


def packed(currency: str) -> int:
    return int.from_bytes(currency.encode(), "little")


def unpacked(number: int) -> str:
    return number.to_bytes(8, "little").rstrip(b"\0").decode()


def amount_marks() -> dict[str, int]:
    marks = {spelling: packed(name) << 8 for spelling, name in CURRENCIES.items()}
    return marks | side_marks(AMOUNT_SIDES)


def side_marks(sides: dict[int, str] = COLUMN_SIDES) -> dict[str, int]:
    return {word: side for side, words in sides.items() for word in words.split()}
