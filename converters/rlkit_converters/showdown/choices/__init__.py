"""What a player could choose and did choose: requests, masks and action numbers."""
