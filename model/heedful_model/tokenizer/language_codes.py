"""The language codes of the multilingual families, in the order of their ids, and their aliases."""

# ruff: noqa: SIM905

import re
from collections.abc import Iterable

import langcodes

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


def aliases(codes: Iterable[str]) -> dict[str, str]:
    """From other spellings, in lower case and with hyphens, to a model's own codes.

    Of several codes for a language, the bare one means the one in its usual script.
    """

    def is_unusual(code: str) -> bool:
        script = re.search("_([A-Z][a-z]{3})$", code)
        if not (script and langcodes.tag_is_valid(short_code(code))):
            return code != short_code(code)
        return script[1] != langcodes.get(short_code(code)).maximize().script

    found: dict[str, str] = {}
    for code in sorted(codes, key=is_unusual):
        short, variety = short_code(code), code.partition("_")[2]
        for alias in (code, short, f"{short}-{variety}"):
            found.setdefault(alias.lower().replace("_", "-"), code)
    return found
