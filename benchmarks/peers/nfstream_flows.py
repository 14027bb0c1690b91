"""NFStream with dissection and statistics off: `nfstream_flows.py CAPTURE FOLDER`."""

import sys

from nfstream import NFStreamer

if __name__ == "__main__":
    capture, folder = sys.argv[1:]
    streamer = NFStreamer(
        capture, n_dissections=0, statistical_analysis=False, decode_tunnels=False
    )
    streamer.to_csv(f"{folder}/flows.csv")
