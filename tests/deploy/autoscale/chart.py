"""Lag and replicas over time, a panel for each role, as one SVG file."""

WIDTH, PANEL, LEFT, RIGHT, ABOVE, BELOW = 860, 190, 80, 50, 40, 30
LAG_UNITS = {"replayer": "tasks", "consumer": "records", "reducer": "segments"}
LAG_COLOUR, REPLICA_COLOUR = "#c2571a", "#1f5fa8"


def chart(samples):
    """Each sample has `seconds`, and `lag` and `replicas` by role."""
    height = PANEL * len(LAG_UNITS)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="13">',
        "<title>Lag and replicas of each role over time</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
    ]
    for row, role in enumerate(LAG_UNITS):
        parts += [f'<g transform="translate(0 {row * PANEL})">', *_panel(samples, role), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _panel(samples, role):
    top, bottom, right = ABOVE, PANEL - BELOW, WIDTH - RIGHT
    duration = samples[-1]["seconds"]
    most = {name: max(1, *(each[name][role] for each in samples)) for name in ("lag", "replicas")}

    def x(seconds):
        return round(LEFT + (right - LEFT) * seconds / duration)

    def y(name, value):
        return round(bottom - (bottom - top) * value / most[name])

    def steps(name):
        moves = (f"H{x(each['seconds'])}V{y(name, each[name][role])}" for each in samples)
        return f"M{LEFT} {bottom}{''.join(moves)}"

    def text(across, down, words, anchor="start", colour="#333"):
        return (
            f'<text x="{across}" y="{down}" text-anchor="{anchor}" fill="{colour}">{words}</text>'
        )

    yield f'<path d="{steps("lag")}V{bottom}Z" fill="{LAG_COLOUR}" fill-opacity="0.3"/>'
    yield f'<path d="M{LEFT} {top}V{bottom}H{right}V{top}" fill="none" stroke="#999"/>'
    yield f'<path d="{steps("replicas")}" fill="none" stroke="{REPLICA_COLOUR}" stroke-width="3"/>'
    yield text(WIDTH // 2, top - 14, f'<tspan font-weight="bold">{role}s</tspan>', "middle")
    yield text(LEFT, top - 14, f"lag, in {LAG_UNITS[role]}", "start", LAG_COLOUR)
    yield text(right, top - 14, "replicas", "end", REPLICA_COLOUR)
    for lag in (0, most["lag"]):
        yield text(LEFT - 8, y("lag", lag) + 4, f"{lag:,}", "end", LAG_COLOUR)
    for replicas in range(most["replicas"] + 1):
        yield text(right + 8, y("replicas", replicas) + 4, replicas, "start", REPLICA_COLOUR)
    for seconds in range(0, int(duration) + 1, 30 * (1 + int(duration) // 400)):
        yield text(x(seconds), bottom + 18, f"{seconds} s", "middle")
