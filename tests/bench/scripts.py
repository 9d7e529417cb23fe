"""Scripts as agents write them. Each run gets a different number in place of @N."""

import itertools
import textwrap

STANDARD = {
    "json": """
        import json
        rows = json.loads('[{"id": @N, "tags": ["a", "b"]}, {"id": 2, "tags": []}]')
        print(json.dumps({row["id"]: len(row["tags"]) for row in rows}, indent=2))
    """,
    "re, Counter": """
        from collections import Counter
        import re
        words = re.findall(r"\\w+", "the cat and the hat and @N bats")
        print(Counter(words).most_common(2))
    """,
    "datetime": """
        from datetime import datetime, timedelta
        start = datetime.strptime("2024-02-28 09:30", "%Y-%m-%d %H:%M")
        print((start + timedelta(days=@N)).isoformat())
    """,
    "statistics": """
        import statistics, random
        random.seed(@N)
        values = [random.gauss(0, 1) for _ in range(50)]
        print(statistics.median(values), statistics.fmean(values))
    """,
    "csv": """
        import io
        import csv
        rows = list(csv.DictReader(io.StringIO("name,n\\na,@N\\nb,2\\n")))
        print(sum(int(row["n"]) for row in rows))
    """,
    "sqlite3": """
        import sqlite3, json
        db = sqlite3.connect(":memory:")
        db.execute("create table t(n)")
        db.executemany("insert into t values (?)", [(n,) for n in range(@N, @N + 20)])
        print(json.dumps(db.execute("select sum(n) from t").fetchone()))
    """,
    "asyncio": """
        import asyncio
        async def square(n):
            return n * n
        async def main():
            print(await asyncio.gather(*map(square, (1, 2, @N))))
        asyncio.run(main())
    """,
    "unittest": """
        import unittest
        class Sums(unittest.TestCase):
            def test_sum(self):
                self.assertEqual(sum([@N, 1]), @N + 1)
        result = unittest.TestResult()
        unittest.defaultTestLoader.loadTestsFromTestCase(Sums).run(result)
        print(result.wasSuccessful())
    """,
    "dataclasses": """
        from typing import Optional
        from dataclasses import asdict, dataclass
        @dataclass
        class Item:
            n: int
            note: Optional[str] = None
        print(asdict(Item(@N)))
    """,
    "decimal, fractions": """
        from fractions import Fraction
        from decimal import Decimal
        print(Decimal(@N) / Decimal(7), Fraction(@N, 360))
    """,
    "pathlib, tempfile": """
        import tempfile
        from pathlib import Path
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a.txt").write_text("@N")
            print([path.name for path in Path(folder).iterdir()])
    """,
    "hashlib in a function": """
        def digest(text):
            import base64, hashlib
            return base64.b64encode(hashlib.sha256(text.encode()).digest())
        print(digest("@N"))
    """,
    "urllib.parse": """
        from urllib.parse import parse_qs, urlparse
        import pprint
        pprint.pprint(parse_qs(urlparse("https://example.com/?page=@N&q=a+b").query))
    """,
    "logging": """
        import sys, logging
        logging.basicConfig(stream=sys.stdout, level=logging.INFO)
        logging.info("step %d", @N)
    """,
    "argparse": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--count", type=int)
        print(parser.parse_args(["--count", "@N"]))
    """,
    "heapq, itertools": """
        import math, itertools, heapq, functools
        sums = map(functools.partial(math.fsum), itertools.combinations(range(@N, @N + 9), 2))
        print(heapq.nlargest(3, sums))
    """,
    "uuid in a function": """
        import textwrap
        def label(n):
            import uuid
            return f"order {n} has the id {uuid.uuid4()}"
        print(textwrap.fill(label(@N), 30))
    """,
    "xml": """
        import xml.etree.ElementTree as ET
        print(ET.fromstring("<a><b n='@N'/></a>").find("b").attrib)
    """,
    "zipfile": """
        import zipfile, io
        with zipfile.ZipFile(io.BytesIO(), "w") as archive:
            archive.writestr("n.txt", "@N")
            print(archive.namelist())
    """,
}

LIBRARIES = {
    "numpy": """
        import numpy as np
        print(np.linalg.solve(np.array([[2.0, 1], [1, 3]]), np.array([@N, 1])))
    """,
    "numpy in a function": """
        import json
        def spread(n):
            import numpy
            return float(numpy.random.default_rng(n).normal(size=100).std())
        print(json.dumps(spread(@N)))
    """,
    "pandas": """
        import pandas as pd
        print(pd.DataFrame({"a": [1, 2, @N]}).a.sum())
    """,
    "pandas, groupby": """
        import io
        import numpy as np
        import pandas as pd
        table = pd.read_csv(io.StringIO("k,v\\na,@N\\nb,2\\na,3\\n"))
        print(np.round(table.groupby("k").v.mean()).to_dict())
    """,
    "matplotlib": """
        import matplotlib.pyplot as plt
        figure, axes = plt.subplots(figsize=(3, 2))
        axes.plot([1, 2, @N])
        print(axes.get_ylim())
        plt.close(figure)
    """,
}

_numbers = itertools.count(1000)


def text(name):
    return textwrap.dedent({**STANDARD, **LIBRARIES}[name]).replace("@N", str(next(_numbers)))
