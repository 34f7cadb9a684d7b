"""One public function a file. The command line calls these and adds nothing."""
