"""The multilingual families' language codes, in the order of their ids, and as BCP 47 tags."""

# ruff: noqa: SIM905

import re
from functools import lru_cache

import langcodes

# In CLDR's table, regions of one language are at most this far apart, and other languages further.
_SAME_LANGUAGE = 5
_LONGEST_TAG = 35  # characters, which is the size that RFC 5646 asks programs to allow

MBART = tuple(
    """
    ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT
    lv_LV my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN
    """.split()
)

MBART_50 = MBART + tuple(
    """
    af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF
    pt_XX sv_SE sw_KE ta_IN te_IN th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI
    """.split()
)

# By `language_codes` in tokenizer_config.json.
M2M_100 = {
    "m2m100": tuple(
        """
        af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu
        ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr
        ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr
        uk ur uz vi wo xh yi yo zh zu
        """.split()
    ),
    "wmt21": ("en", "ha", "is", "ja", "cs", "ru", "zh", "de"),
}


def short_code(code: str) -> str:
    """Any family's code as two letters, where its language has such a code."""
    language = code.partition("_")[0]
    if re.fullmatch("[a-z]{3}", language):  # such as NLLB's "arb", whose macrolanguage is "ar"
        return langcodes.get(language).prefer_macrolanguage().language or language
    return language


def language_tag(code: str) -> str:
    """Any family's code, or a locale's name, as a BCP 47 tag. Empty if it is none of them."""
    return _language_tag(code) if len(code) <= _LONGEST_TAG else ""  # No long text is cached.


@lru_cache(maxsize=4096)
def _language_tag(code: str) -> str:
    code = code.partition(".")[0]  # as in de_DE.UTF-8
    if code in MBART_50:  # Its regions mean nothing: ar_AR is not the Arabic of Argentina.
        return short_code(code)
    try:
        tag = langcodes.standardize_tag(code, macro=True)
    except ValueError:
        return ""
    return tag if langcodes.get(tag).language else ""


def nearest(wanted: str, codes: tuple[str, ...]) -> str | None:
    """The code that is the same language, in a script that its readers use, and the nearest."""
    return _nearest(wanted, codes) if len(wanted) <= _LONGEST_TAG else None


@lru_cache(maxsize=1024)
def _nearest(wanted: str, codes: tuple[str, ...]) -> str | None:
    spellings = {code.lower().replace("_", "-"): code for code in codes}
    if exact := spellings.get(wanted.lower().replace("_", "-")):
        return exact
    if not (tag := language_tag(wanted)):
        return None
    by_tag = {language_tag(code): code for code in reversed(codes) if language_tag(code)}
    found = langcodes.closest_supported_match(tag, sorted(by_tag, key=len), _SAME_LANGUAGE)
    return by_tag[found] if found else None
