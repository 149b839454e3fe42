"""The text of each job's answer. The server sends it, and every contender is checked against it."""

SECTION = """## Step {n}

The residuals of fit {n} are **seasonal**, so add a term $\\sin(2\\pi t / 12)$ and compare
`aic` across the candidates. Costs range from $5 to $10 for each run.

- Check the lag-{n} autocorrelation first.
- Then refit, and plot the result.

```python
def fit_{n}(frame):
    return smf.ols("units ~ month + season", frame).fit()
```

| model | aic |
|---|---|
| linear | 10{n} |

"""
SHAPES = {
    "mixed": ("", SECTION),
    "code": ("```python\n", "value_{n} = compute(frame, {n}) + offset  # Step {n}\n"),
    "list": ("", "- Item **{n}** of the list, with `code` in it\n"),
    "table": ("| n | name | value |\n|---|---|---|\n", "| {n} | row number {n} | `{n}` |\n"),
}


def markdown(size, shape="mixed"):
    opening, repeated = SHAPES[shape]
    return (opening + "".join(repeated.format(n=n) for n in range(size // 20)))[:size]


def words(count):
    return "".join(f"word{n % 97} " for n in range(count))
