"""Seeded campaigns and bid requests, and which campaign wins each."""

import base64
import random

SIZES = [(300, 250), (728, 90), (320, 50), (160, 600), (300, 600)]
COUNTRIES = ["USA", "CAN", "GBR", "DEU", "FRA", "JPN", "BRA", "IND", "AUS", "MEX"]
SEGMENTS = [f"s{n}" for n in range(100)]


def campaigns(rng: random.Random, count: int) -> list[dict]:
    """Prices differ, so each request has one right winner. Budgets never run out."""
    prices = rng.sample(range(500, 500 + 10 * count), count)
    made = []
    for n, price in enumerate(prices):
        w, h = rng.choice(SIZES)
        markup = f'<a href="https://brand{n}.example/"><img src="https://cdn.example/{n}.png" width="{w}" height="{h}"></a>'
        made.append({
            "id": f"c{n}",
            "adomain": [f"brand{n}.example"],
            "cpm": price / 1000,
            "budget": {"total": 1_000_000, "pacing": "asap"},
            "target": {"country": rng.sample(COUNTRIES, 2), "segment": rng.sample(SEGMENTS, 1)},
            "creatives": [{"id": f"c{n}-banner", "banner": {"w": w, "h": h}, "adm": markup}],
        })
    return made


def bid_request(rng: random.Random, user: str, campaign_count: int) -> dict:
    w, h = rng.choice(SIZES)
    site = f"news{rng.randrange(500)}.example"
    return {
        "id": f"{rng.getrandbits(128):032x}",
        "at": 1,
        "tmax": 1000,
        "cur": ["USD"],
        "imp": [{
            "id": "1",
            "tagid": f"slot-{rng.randrange(9999)}",
            "secure": 1,
            "bidfloor": rng.randrange(300) / 100,
            "bidfloorcur": "USD",
            "banner": {"w": w, "h": h, "pos": 1, "battr": [1, 3, 8, 9], "api": [3, 5]},
            "ext": {"gpid": f"/1234/{site}/top", "viewability": rng.randrange(100)},
        }],
        "site": {
            "id": str(rng.randrange(10**6)),
            "domain": site,
            "cat": ["IAB12", "IAB12-2"],
            "page": f"https://{site}/world/{rng.getrandbits(64):x}/a-headline-of-ordinary-length.html",
            "publisher": {"id": str(rng.randrange(10**4)), "name": "Example Media", "domain": "media.example"},
        },
        "device": {
            "ua": "Mozilla/5.0 (Linux; Android 14; Pixel 8) AppleWebKit/537.36 Chrome/126.0.0.0 Mobile Safari/537.36",
            "ip": f"192.0.2.{rng.randrange(255)}",
            "devicetype": 4,
            "os": "Android",
            "osv": "14",
            "language": "en",
            "js": 1,
            "geo": {"country": rng.choice(COUNTRIES), "region": "CA", "city": "Springfield", "type": 2},
        },
        "user": {"id": user},
        "bcat": ["IAB25", "IAB26", "IAB7-39", "IAB8-18"],
        "badv": [f"brand{rng.randrange(campaign_count)}.example" for _ in range(3)],
        "source": {
            "tid": f"{rng.getrandbits(128):032x}",
            "schain": {"ver": "1.0", "complete": 1, "nodes": [{"asi": "exchange.example", "sid": "1234", "hp": 1}]},
        },
        "regs": {"coppa": 0, "gdpr": 0},
    }


def fill_out(rng: random.Random, request: dict) -> dict:
    """About 3.5 KB, with the ids, client hints and audience data of a header-bidding page. The winner is the same."""
    def token(size: int) -> str:
        return base64.urlsafe_b64encode(rng.randbytes(size)).decode()

    def topics(name: str, count: int) -> list[dict]:
        return [{"name": name, "ext": {"segtax": 4}, "segment": [{"id": str(rng.randrange(700))} for _ in range(count)]}]

    brands = [{"brand": name, "version": ["126", "0", "6478", "71"]} for name in ("Not/A)Brand", "Chromium", "Google Chrome")]
    hints = {"browsers": brands, "platform": {"brand": "Android", "version": ["14", "0", "0"]}, "mobile": 1, "source": 2}
    uids = [
        {"id": token(rng.choice((27, 27, 48, 120, 240))), "atype": 1, "ext": {"linkType": 2}} for _ in range(rng.randrange(2, 9))
    ]
    imp = request["imp"][0]
    request["device"] |= {"make": "Google", "model": "Pixel 8", "w": 412, "h": 915, "pxratio": 2.625, "dnt": 0, "sua": hints}
    request["device"]["geo"] |= {"lat": rng.randrange(9000) / 100, "lon": rng.randrange(18000) / 100}
    request["device"]["geo"] |= {"zip": "90001", "metro": "803"}
    request["user"]["eids"] = [{"source": f"id{n}.example", "uids": [uid]} for n, uid in enumerate(uids)]
    request["user"]["data"] = topics("audiences.example", rng.randrange(3, 12))
    request["site"] |= {"ref": "https://search.example/", "keywords": "world,politics,economy,weather", "mobile": 1}
    request["site"]["content"] = {"language": "en", "data": topics("context.example", 4)}
    imp |= {"displaymanager": "Prebid.js", "metric": [{"type": "viewability", "value": 0.71, "vendor": "EXCHANGE"}]}
    imp["ext"] |= {"tid": token(27), "data": {"adserver": {"name": "gam", "adslot": "/1234/news/top"}}}
    resellers = [{"asi": f"reseller{n}.example", "sid": "77", "hp": 1, "rid": token(18)} for n in range(2)]
    request["source"]["schain"]["nodes"] += resellers
    request["bcat"] += [f"IAB{rng.randrange(7, 26)}-{rng.randrange(1, 12)}" for _ in range(rng.randrange(12))]
    request["badv"] += [f"barred{rng.randrange(9999)}.example" for _ in range(rng.randrange(16))]
    return request


def consent_string(rng: random.Random, vendor: int, agrees: bool) -> str:
    """TCF 2.3 with a bit for each of 1,400 vendors, as a large publisher's dialog writes it."""
    def bits(value: int, width: int) -> str:
        return f"{value:0{width}b}"

    def vendors(has_ours: bool) -> str:
        flags = [has_ours if number == vendor else rng.random() < 0.6 for number in range(1, 1401)]
        return bits(len(flags), 16) + "0" + "".join(str(int(flag)) for flag in flags)

    def encode(stream: str) -> str:
        stream += "0" * (-len(stream) % 24)
        return base64.urlsafe_b64encode(int(stream, 2).to_bytes(len(stream) // 8, "big")).decode()

    created = bits(17_802_720_000, 36)
    head = bits(2, 6) + created * 2 + bits(10, 12) + bits(1, 12) + bits(1, 6) + bits(4 * 64 + 13, 12) + bits(150, 12)
    purposes = "1" * 11 + "0" * 13
    choices = bits(5, 6) + "10" + bits(0, 12) + purposes + bits(0, 24) + "0" + bits(3 * 64 + 4, 12)
    return encode(head + choices + vendors(agrees) + vendors(False) + bits(0, 12)) + "." + encode("001" + vendors(True))


def winner(book: list[dict], request: dict, segments: list[str]) -> str | None:
    imp = request["imp"][0]
    size = {"w": imp["banner"]["w"], "h": imp["banner"]["h"]}
    eligible = [
        c for c in book
        if c["creatives"][0]["banner"] == size
        and c["cpm"] >= imp["bidfloor"]
        and request["device"]["geo"]["country"] in c["target"]["country"]
        and c["target"]["segment"][0] in segments
        and c["adomain"][0] not in request["badv"]
    ]
    return max(eligible, key=lambda c: c["cpm"])["id"] if eligible else None
