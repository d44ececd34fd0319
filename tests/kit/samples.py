"""Short lists, each under the code page in which Windows would save it."""

LISTS = {
    "cp1251": "дурак мошенник казино ставки реклама обман деньги кредит скидка бесплатно",
    "cp1254": "dolandırıcı şerefsiz aptal kazanç ücretsiz yalancı çekiliş ödül şans bağış indirim hırsız",
    "cp949": "바보 멍청이 사기꾼 도박 광고 무료 대출 쓰레기 거짓말 할인",
    "cp932": "バカ 詐欺 無料 出会い 稼げる きもい うざい 消えろ 副業 儲かる",
    "gbk": "赌博 代购 六合彩 诈骗 免费 赚钱 广告 贷款 兼职 中奖",
}
LISTS = {encoding: words.split() for encoding, words in LISTS.items()}
