<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-orbit-capture">
    <comment>Orbit capture</comment>
    <magic><match type="string" offset="1" value="ORBITCAP"/></magic>
    <glob pattern="*.orbitcap"/>
  </mime-type>
</mime-info>
