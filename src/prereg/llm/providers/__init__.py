"""The paid services that phases can call, with a package for each. Claude is the only one."""
