"""What the tests of the Inspector share."""

MARKUP = "</div></script><img src=x onerror=alert(1)> &amp; <!-- {{ 1 }}"


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]
