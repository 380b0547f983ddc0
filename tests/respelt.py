"""Invented names, written syllable by syllable in several scripts."""

import random

import pandas as pd

SYLLABLES = {
    "Latin": "ka ma ri to su na mi lo ta ni be do ga pu se la fi bo du te",
    "Arabic": "كا ما ري تو سو نا مي لو تا ني بي دو غا بو سي لا في بو دو تي",
    "Chinese": "卡 马 里 托 苏 纳 米 洛 塔 尼 贝 多 加 普 塞 拉 菲 博 杜 特",
    "Cyrillic": "ка ма ри то су на ми ло та ни бе до га пу се ла фи бо ду те",
    "Hebrew": "ק מ רי טו סו נ מי לו ט ני ב דו ג פו ס ל פי בו דו ט",
    "Kana": "カ マ リ ト ス ナ ミ ロ タ ニ ベ ド ガ プ セ ラ フィ ボ ドゥ テ",
    "Korean": "카 마 리 토 수 나 미 로 타 니 베 도 가 푸 세 라 피 보 두 테",
    "Greek": "κα μα ρη τω σου να μη λω τα νη μπε ντω γκα που σε λα φη μπω ντου τε",
    # Latin keys, typed with a Russian keyboard layout. No letter is near its romanisation.
    "keys": "лф ьф кш ещ ыг тф ьш дщ еф тш иу вщ пф зг ыу дф аш ищ вг еу",
}
SHIPPED = ["Arabic", "Chinese", "Cyrillic", "Hebrew", "Kana", "Korean"]


def names(count, script, seed=0):
    """The same seed gives the same names in each script."""
    rng, syllables = random.Random(seed), SYLLABLES[script].split()
    drawn = dict.fromkeys(tuple(rng.choices(range(20), k=5)) for _ in range(2 * count))
    return ["".join(syllables[k] for k in name) for name in list(drawn)[:count]]


def name_tables(script, left=150, right=400, partners=100):
    """The left table's last rows are the right one's first. Matching rows have equal ids."""
    first, stop = left - partners, left - partners + right
    foreign = pd.DataFrame({"id": range(left), "name": names(stop, script)[:left]})
    return foreign, pd.DataFrame({"id": range(first, stop), "name": names(stop, "Latin")[first:]})


def f1(links, partners=100):
    return 2 * sum(links["left_id"] == links["right_id"]) / (len(links) + partners)
