"""Every public function and command, small and large, beside the fastest peer."""
