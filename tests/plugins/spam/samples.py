"""Lines written for these tests."""

from hubbub_plugins.filters.spam.training import Example

_TEMPLATES = {
    "ham": [
        "what a great play {}",
        "that boss fight was close {}",
        "主播今天唱得真好听{}",
        "这一局打得太精彩了{}",
    ],
    "ad": ["buy cheap followers at our shop {}", "discount followers for sale {}", "低价代刷粉丝优惠促销{}"],
    "fraud": [
        "your account is locked, verify password {}",
        "send your bank password {}",
        "账户冻结请输入银行密码{}",
    ],
}
_ENDINGS = ["", "now", "today", "friends", "again", "!", "ok", "啊"]

THREE_LABELS = [
    Example(label, template.format(ending).strip())
    for ending in _ENDINGS
    for label, templates in _TEMPLATES.items()
    for template in templates
]
TWO_LABELS = [Example("ham" if label == "ham" else "spam", text) for label, text in THREE_LABELS]
CLEAN, AD, FRAUD = "a great boss fight", "cheap followers for sale", "verify your bank password"


def as_tsv(examples):
    return "".join(f"{label}\t{text}\n" for label, text in examples)
