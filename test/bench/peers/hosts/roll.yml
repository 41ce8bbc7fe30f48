# Variables: unit, content, port and batch.
- hosts: all
  serial: "{{ batch }}"
  max_fail_percentage: 0
  gather_facts: false
  become: true
  tasks:
    - name: Write the unit
      ansible.builtin.copy:
        content: "{{ content }}"
        dest: /etc/systemd/system/{{ unit }}
        mode: "0644"
      notify: roll
  handlers:
    - name: Reload and restart
      listen: roll
      ansible.builtin.systemd:
        name: "{{ unit }}"
        daemon_reload: true
        state: restarted
    # Faster than uri with until, which retries only in whole seconds.
    - name: Wait for HTTP 200
      listen: roll
      ansible.builtin.raw: timeout 30 sh -c 'until curl -fs http://127.0.0.1:{{ port }}/; do sleep 0.05; done'
