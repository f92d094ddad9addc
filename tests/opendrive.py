"""A small road network, in OpenDRIVE, with lanes where the driving task expects Town04's."""

from math import pi

START_EDGE, BEHIND, STRAIGHT = 3.25, 60, 200
"""The x of the start road's left edge, and its metres behind and ahead of the start."""
BEND_RADIUS, BEND_LENGTH = 100, 100


def _geometry(s, x, y, heading, length, shape="<line/>"):
    # OpenDRIVE's y and heading are CARLA's, mirrored.
    position = f's="{s}" x="{x}" y="{-y}" hdg="{-heading}" length="{length}"'
    return f"<geometry {position}>{shape}</geometry>"


def _lane(number, kind):
    width = '<width sOffset="0" a="3.5" b="0" c="0" d="0"/>'
    return f'<lane id="{number}" type="{kind}" level="false">{width}</lane>'


def _road(number, length, geometries, lanes, height=0):
    right = [*(_lane(-1 - lane, "driving") for lane in range(lanes)), _lane(-1 - lanes, "shoulder")]
    return f"""
    <road name="{number}" id="{number}" length="{length}" junction="-1">
      <planView>{"".join(geometries)}</planView>
      <elevationProfile><elevation s="0" a="{height}" b="0" c="0" d="0"/></elevationProfile>
      <lanes>
        <laneOffset s="0" a="0" b="0" c="0" d="0"/>
        <laneSection s="0">
          <center><lane id="0" type="none" level="false"/></center>
          <right>{"".join(right)}</right>
        </laneSection>
      </lanes>
    </road>"""


def small_town():
    """Four lanes that go north and then bend right, a bridge across them, and a street."""
    north, west, straight = -pi / 2, pi, BEHIND + STRAIGHT
    arc = f'<arc curvature="{-1 / BEND_RADIUS}"/>'
    highway = [
        _geometry(0, START_EDGE, BEHIND, north, straight),
        _geometry(straight, START_EDGE, -STRAIGHT, north, BEND_LENGTH, arc),
    ]
    roads = [
        _road(1, straight + BEND_LENGTH, highway, lanes=4),
        _road(2, 140, [_geometry(0, 70, 18.45, west, 140)], lanes=4, height=11),
        _road(3, 100, [_geometry(0, 256.75, -160, north, 100)], lanes=1),
    ]
    origin = "<geoReference><![CDATA[+lat_0=0 +lon_0=0]]></geoReference>"
    header = f'<header revMajor="1" revMinor="4">{origin}</header>'
    return f"<OpenDRIVE>{header}{''.join(roads)}</OpenDRIVE>"
